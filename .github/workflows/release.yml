# A tag such as v0.2.0 builds the wheels, tests them and uploads them. PyPI has to list this file
# and the environment `pypi` as the project's trusted publisher.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag is the project's version
        run: grep -F "project(nearfield VERSION ${GITHUB_REF_NAME#v} " CMakeLists.txt
      - run: make wheel
      - run: make wheel-check
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
