"""The text layer of a PDF, a page at a time."""

import io
import logging

from pypdf import PdfReader

from unlearner.core.errors import InputError, reporting_damage
from unlearner.core.wording import listed
from unlearner.data.records import limits
from unlearner.data.records.table import Row, Table, document

# Without a handler, every quirk that pypdf repairs is printed to the terminal.
logging.getLogger("pypdf").addHandler(logging.NullHandler())

_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})


def read_pdf(content: bytes, origin: str) -> Table:
    with reporting_damage(origin, "a PDF"):
        reader = PdfReader(io.BytesIO(content))
        if reader.is_encrypted and not reader.decrypt(""):
            raise InputError(f"{origin}: it has a password. Save a copy without one.")
        limits.enforce(len(reader.pages), limits.MAX_PAGES, "pages", origin)
        pages, unpacked = [], 0
        for number, page in enumerate(reader.pages, 1):
            if (drawing := page.get_contents()) is not None:
                unpacked += len(drawing.get_data())
                limits.enforce(unpacked, limits.MAX_BYTES, "bytes when unpacked", origin)
            text = page.extract_text().translate(_LIGATURES)
            pages.append(Row(f"{origin}, page {number}", {"text": text}, number))

    table = document(origin, pages).load()
    if not table.rows:
        raise InputError(f"{origin}: no page has any text. If it is a scan, run OCR on it first.")
    if blank := [f"page {page.position}" for page in pages if not page.cells["text"].strip()]:
        table.notes.append(f"Found no text on {listed(blank)}. Scanned pages need OCR.")
    return table
