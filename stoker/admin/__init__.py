"""What operators read and do. The pages, the JSON API and the CLI are thin faces on `Admin`."""

from stoker.admin.facade import Admin

__all__ = ["Admin"]
