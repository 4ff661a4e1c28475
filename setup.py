"""Lets the pip of Python 3.6 make an editable install. The metadata is in setup.cfg."""

from setuptools import setup

setup()
