"""The settings of a catalog job."""

from pathlib import Path
from typing import ClassVar, Self

from pydantic import model_validator

from modelyard.job import Job, Stage
from modelyard.locations import joined
from modelyard.settings import OneOrMore

DEFAULT_ENCODER = "google/siglip2-base-patch16-224"
LINEAR = "linear"


class CatalogJob(Job):
    INPUTS: ClassVar[tuple[str, ...]] = (*Job.INPUTS, "index", "dictionary", "word_vectors")
    COLUMN_KEYS: ClassVar[tuple[str, ...]] = (
        *Job.COLUMN_KEYS,
        "image",
        "text",
        "attributes",
        "clicks",
        "impressions",
    )
    FIRST_USED: ClassVar[dict[str, Stage]] = Job.FIRST_USED | {"index": Stage.INDEX}
    FOLDERS: ClassVar[tuple[str, ...]] = ("image_folders",)

    image: str | None = None
    text: OneOrMore[str] = []
    attributes: OneOrMore[str] = []
    index: str | None = None
    encoder: str = DEFAULT_ENCODER
    revision: str | None = None
    """The encoder's commit on the hub, or a digest of its folder."""
    clicks: str | None = None
    impressions: str | None = None
    dictionary: str | None = None
    word_vectors: str | None = None
    image_folders: OneOrMore[str] = ["."]
    """Where relative paths start, if not at their table's folder."""

    @model_validator(mode="after")
    def _roles_fit(self) -> Self:
        if (self.clicks is None) != (self.impressions is None):
            raise ValueError("A click rate needs both `clicks` and `impressions`")
        if self.id in ("caption", "click_rate"):
            raise ValueError(f"The predictions have a column {self.id!r} of their own, so rename the `id` column")
        return self

    @property
    def answer_column(self) -> str:
        return (self.text or self.attributes)[0]

    @property
    def photo_tables(self) -> list[str]:
        """The keys that name a table of photos."""
        return [key for key in ("data", "holdout", "index") if key in self.inputs()]

    def seen_from(self, folder: str, keys: set[str]) -> Self:
        placed: dict[str, object] = {}
        if "image_folders" in keys:
            placed["image_folders"] = [joined(folder, inner) for inner in self.image_folders]
        if "encoder" in keys and self.encoder != LINEAR and Path(path := joined(folder, self.encoder)).is_dir():
            placed["encoder"] = path
        return self.replacing(**placed)

    def drafted(self) -> dict[str, tuple[object, str]]:
        return {
            "image": (self.image, "Paths of photos, or their bytes."),
            "text": (self.text, "What is written about each product. Captions imitate the first column."),
            "attributes": (self.attributes, "Such as the type and the colour. Searches can filter on them."),
            "clicks": ("", "With `impressions`, this trains a click rate."),
        }


JOB = CatalogJob
