from setuptools import find_packages, setup

setup(
    cmake_source_dir=".",
    package_dir={"": "python"},
    packages=find_packages("python", include=["fastsparse*"]),
    package_data={"": ["py.typed", "*.pyi"]},
    # What an in-place build left in python/ must not travel into a wheel.
    include_package_data=False,
)
