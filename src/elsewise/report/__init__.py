"""From an answer to a plain summary, and from that to a page."""

import sys
from types import ModuleType
from typing import Any


class _Room(ModuleType):
    """`elsewise.report` names both this package and the public function, so the package can be called."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        from elsewise.report.dispatch import report

        return report(*arguments, **options)


sys.modules[__name__].__class__ = _Room
