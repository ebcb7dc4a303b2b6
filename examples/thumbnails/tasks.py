"""A warm worker that makes thumbnails. Pillow is imported once, not once a job."""

from pathlib import Path
from typing import Any

from PIL import Image, UnidentifiedImageError

import poold


@poold.handler
def thumbnail(args: dict[str, Any]) -> dict[str, Any]:
    source = Path(args["file"])
    target = source.with_suffix(".thumb.png")
    try:
        with Image.open(source) as image:
            image.thumbnail((args.get("size", 128),) * 2)
            image.save(target)
            return {"file": str(target), "size": image.size}
    except UnidentifiedImageError as failure:
        raise poold.PermanentError(f"{source} is not an image") from failure


poold.serve()
