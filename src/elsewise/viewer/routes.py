"""What each address gives: the viewer's own files, the folder's pages, or data about its results."""

from http import HTTPStatus
from pathlib import Path
from typing import Any

from elsewise.core.errors import InputError, brief
from elsewise.viewer.folder import Folder
from elsewise.viewer.replies import MEDIA, VIEWER_POLICY, Questions, Reply, json_reply, refusal

_HERE = Path(__file__).parent
_OWN_FILES = {path.name: path for room in ("static", "niivue") for path in (_HERE / room).iterdir()}
# Reports, and the pictures that they link. A demo's folder also holds models and tables, which no page needs.
_SERVED_ENDINGS = (".html", ".png")
_MISSING = refusal(HTTPStatus.NOT_FOUND, "The viewer has no such page.")


class Results:
    """One folder as it was when it was opened, with the questions that can be asked about it."""

    def __init__(self, path: Path) -> None:
        self.folder = folder = Folder(path)
        self.about: dict[str, Any] = {"name": folder.path.name, "stamp": folder.stamp, "pages": [*folder.pages.items()]}
        self.questions: Questions = {}
        summary = folder.summary
        self.about["kind"] = kind = summary.get("kind")
        with folder.reading():
            # Each is imported only for its kind of folder, as numpy and pandas take most of the time to start.
            if "recipe" in summary and (summary.get("answers") or summary.get("paths")):
                from elsewise.viewer.maps import Maps

                maps = Maps(folder)
                self.about["maps"], self.questions = maps.about, maps.questions
            elif kind == "plans" or (kind == "audit" and "plans" in summary):
                from elsewise.viewer.plans import Plans

                plans = Plans(folder, summary.get("plans", summary))
                self.about["plans"], self.questions = plans.about, plans.questions
        if not (self.questions or folder.pages):
            raise InputError(
                f"{folder.path} has no report.html, maps or plans to show. "
                "Give the --out of a command that explains, evaluates or prepares."
            )


class Routes:
    def __init__(self, path: Path) -> None:
        self._results = Results(path)

    def reply(self, name: str, query: dict[str, str]) -> Reply:
        room, _, rest = name.partition("/")
        try:
            if room == "api":
                return self._data(rest, query)
            if room == "files":
                return self._from_folder(rest)
        except InputError as error:
            return refusal(HTTPStatus.NOT_FOUND, str(error))
        except (LookupError, ValueError, TypeError, OSError) as error:
            return refusal(HTTPStatus.BAD_REQUEST, f"That cannot be shown ({brief(error)}). The folder may be damaged.")
        path = _OWN_FILES.get(name or "index.html")
        if path is None or path.suffix not in MEDIA:
            return _MISSING
        return Reply(path.read_bytes(), MEDIA[path.suffix], policy=VIEWER_POLICY)

    def _data(self, question: str, query: dict[str, str]) -> Reply:
        results = self._results
        stamp = results.folder.current_stamp()
        if question == "about":
            if stamp != results.folder.stamp:
                self._results = results = Results(results.folder.path)
            return json_reply(results.about)
        # Or a new run's images would stand beside an old run's verdicts.
        if not query.get("stamp") == stamp == results.folder.stamp:
            return refusal(HTTPStatus.CONFLICT, "The results in this folder have been replaced. Reload the page.")
        return results.questions[question](query) if question in results.questions else _MISSING

    def _from_folder(self, name: str) -> Reply:
        path = self._results.folder.file(name)
        return Reply(path.read_bytes(), MEDIA[path.suffix]) if path.suffix in _SERVED_ENDINGS else _MISSING
