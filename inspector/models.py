"""What the server remembers between starts. Nothing here is needed: the database may be deleted while it is stopped."""

from __future__ import annotations

from typing import Any, ClassVar

from django.db import models

from inspector.serialize import pick
from segments.errors import SegscopeError
from segments.units import wall_clock


class Job(models.Model):
    """Work that runs outside a request. See `inspector.services.jobs`."""

    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"
        CANCELLED = "cancelled"
        INTERRUPTED = "interrupted"

    scope: models.CharField[str, str] = models.CharField(max_length=16)
    kind: models.CharField[str, str] = models.CharField(max_length=40)
    key: models.TextField[str, str] = models.TextField(default="")
    title: models.TextField[str, str] = models.TextField()
    state: models.CharField[str, str] = models.CharField(max_length=12, choices=State, default=State.QUEUED)
    done: models.BigIntegerField[int, int] = models.BigIntegerField(default=0)
    total: models.BigIntegerField[int | None, int | None] = models.BigIntegerField(null=True)
    message: models.TextField[str, str] = models.TextField(default="")
    result = models.JSONField(null=True)
    error = models.JSONField(null=True)  # {"code", "message", "field"}
    started_at: models.BigIntegerField[int, int] = models.BigIntegerField()  # Epoch milliseconds, as everywhere.
    ended_at: models.BigIntegerField[int | None, int | None] = models.BigIntegerField(null=True)

    class Meta:
        indexes: ClassVar[list[models.Index]] = [models.Index(fields=["scope", "kind"], name="job_by_kind")]

    @property
    def finished(self) -> bool:
        return self.state not in (Job.State.QUEUED, Job.State.RUNNING)

    @property
    def poll_ms(self) -> int:
        """How soon a page asks again. Most answers come within a moment."""
        return 100 if self.kind == "answer" and wall_clock() - self.started_at < 1500 else 500

    def as_json(self) -> dict[str, Any]:
        names = ("id", "kind", "title", "state", "done", "total", "message", "result", "error")
        return pick(self, *names, "started_at", "ended_at")

    def raise_if_failed(self) -> None:
        if self.error:
            raise SegscopeError(self.error["code"], self.error["message"], field=self.error["field"])


class Saved(models.Model):
    """A result or a pasted setting under a name. See `inspector.services.store`."""

    scope: models.CharField[str, str] = models.CharField(max_length=16)
    name: models.TextField[str, str] = models.TextField()
    version: models.IntegerField[int, int] = models.IntegerField()
    value = models.JSONField()
    saved_at: models.BigIntegerField[int, int] = models.BigIntegerField()

    class Meta:
        constraints: ClassVar[list[models.BaseConstraint]] = [
            models.UniqueConstraint(fields=["scope", "name"], name="saved_once")
        ]


class CachedScan(models.Model):
    """What a check read of one segment. See `inspector.services.check_cache`."""

    path: models.BinaryField[bytes, bytes] = models.BinaryField(primary_key=True)  # of the .log; need not be UTF-8
    folder: models.BinaryField[bytes, bytes] = models.BinaryField(db_index=True)
    stamp: models.TextField[str, str] = models.TextField()
    read_at: models.FloatField[float, float] = models.FloatField()  # epoch seconds
    scan: models.BinaryField[bytes, bytes] = models.BinaryField()  # compressed JSON
