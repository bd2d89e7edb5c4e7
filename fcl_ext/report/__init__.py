"""The command line's reports. Nothing here is public.

`page`, `svg` and `output` know nothing of what a report is about; each subpackage is one
command's content.
"""

__all__: list[str] = []
