.PHONY: docs

docs: $(call installed,docs)
	$(PYTHON) make/api_reference.py
	NO_MKDOCS_2_WARNING=1 $(PYTHON) -m mkdocs build
