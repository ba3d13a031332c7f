# Builds one wheel per platform, Python version and CUDA major, and attaches them to a draft release.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
        # The oldest toolkit of each major version that knows sm_120.
        cuda: ["12.8", "13.0"]
        python: [cp310, cp311, cp312, cp313, cp314]
    runs-on: ${{ matrix.runner }}
    env:
      CUDA_VERSION: ${{ matrix.cuda }}
      CIBW_BUILD: ${{ matrix.python }}-manylinux*
    steps:
      - uses: actions/checkout@v4
      - name: Put the CUDA major in the wheel's version
        run: printf '[egg_info]\ntag_build = +cu%s\n' "${CUDA_VERSION%.*}" > setup.cfg
      - name: Make room for two copies of torch and the CUDA toolkit
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: pipx run cibuildwheel==4.3.5
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}-${{ matrix.python }}-cuda${{ matrix.cuda }}
          path: wheelhouse/*.whl

  macos-wheels:
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v4
      - run: pipx run cibuildwheel==4.3.5
      - uses: actions/upload-artifact@v4
        with:
          name: macos
          path: wheelhouse/*.whl

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist/*.tar.gz

  draft-release:
    if: github.ref_type == 'tag'
    needs: [wheels, macos-wheels, sdist]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
