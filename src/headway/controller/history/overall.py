"""The cluster's use over the last hour, day and week. It is stored, as a ring of rows for each."""

from collections import deque
from collections.abc import Mapping

Row = tuple[float, ...]  # a time, and some figures

STEP_SECONDS = 10
_POINTS = 360  # of each span
_SECONDS_PER_POINT = {"hour": STEP_SECONDS, "day": 24 * STEP_SECONDS, "week": 168 * STEP_SECONDS}
_UNCHANGED_SECONDS = 600  # for which an idle cluster leaves its disk alone


class History:
    """Each point is the mean of the samples since the one before."""

    def __init__(self, stored: Mapping[str, Row]) -> None:
        self._points = {span: deque[Row](maxlen=_POINTS) for span in _SECONDS_PER_POINT}
        for key, row in sorted(stored.items(), key=lambda item: item[1]):
            self._points[key.partition("/")[0]].append(row)
        self._samples = {span: self._since_last_point(span) for span in self._points}
        self._unsaved: dict[str, Row] = {}
        self._saved: Row = (0.0,)
        self._latest: Row = (0.0,)

    def _since_last_point(self, span: str) -> list[Row]:
        """What the controller before had gathered for its next point."""
        length, points = _SECONDS_PER_POINT[span], self._points[span]
        hour = self._points["hour"]
        after = points[-1][0] // length if points else -1
        return [row for row in hour if after < row[0] // length == hour[-1][0] // length]

    def add(self, sample: Row) -> None:
        self._latest = sample
        for span, length in _SECONDS_PER_POINT.items():
            samples = self._samples[span]
            if span == "hour":
                self._add_point(span, [sample])
                continue
            if samples and samples[0][0] // length != sample[0] // length:
                self._add_point(span, samples)
                samples.clear()
            samples.append(sample)

    def _add_point(self, span: str, samples: list[Row]) -> None:
        row = tuple(round(sum(each) / len(samples), 3) for each in zip(*samples, strict=True))
        self._points[span].append(row)
        self._unsaved[f"{span}/{int(row[0] // _SECONDS_PER_POINT[span]) % _POINTS}"] = row

    def take_unsaved(self, at_once: bool) -> dict[str, Row]:
        """By their keys in the store. Rows that only repeat the last stored one can wait."""
        latest, saved = self._latest, self._saved
        is_due = at_once or latest[1:] != saved[1:] or latest[0] - saved[0] >= _UNCHANGED_SECONDS
        if not (is_due and self._unsaved):
            return {}
        found, self._unsaved, self._saved = self._unsaved, {}, latest
        return found

    def rows(self, span: str, now: float) -> list[Row]:
        """The finest points that there are for each part of the span."""
        since, found = now - _POINTS * _SECONDS_PER_POINT[span], list[Row]()
        for name, points in self._points.items():
            before = found[0][0] - _SECONDS_PER_POINT[name] / 2 if found else now + 1
            found[:0] = [row for row in points if since <= row[0] < before]
            if name == span:
                break
        return found
