"""The same jobs for each queue library, written as that library's users would write it.

Except for Stoker's, each `with_` module runs in a virtual environment that has its library.
"""
