"""A CDF's internal records, to patch in quirks and damage that NASA's library will not write."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# The fields after each record's size and type. A star marks a file offset and a plus a length:
# both have 8 bytes in version 3 and 4 in version 2. Every other field has 4.
_AEDR = "next* attribute type number elements strings _ _ _ _ value"
_VDR = "next* type max_rec vxr* vxr_tail* flags sparse _ _ _ elements number cpr* blocking name"
_LAYOUTS = {
    1: ("CDR", "gdr* version release encoding flags _ _ increment _ _ copyright"),
    2: (
        "GDR",
        "rvdr* zvdr* adr* eof* r_variables attributes r_max_rec r_rank z_variables uir* _ "
        "leap_second _ r_dims",
    ),
    3: ("rVDR", _VDR),
    4: ("ADR", "next* gr_entry* scope number gr_entries max_gr _ z_entry* z_entries max_z _ name"),
    5: ("AgrEDR", _AEDR),
    6: ("VXR", "next* entries used first"),
    7: ("VVR", "data"),
    8: ("zVDR", _VDR),
    9: ("AzEDR", _AEDR),
    10: ("CCR", "cpr* inflated+ _ data"),
    11: ("CPR", "codec _ parameters level"),
    13: ("CVVR", "_ deflated+ data"),
    -1: ("UIR", "next* previous*"),
}

Field = str | tuple[str, int]
"""A field's name, with an index for the arrays: first, last and offset, dims and r_dims."""


@dataclass
class Record:
    image: "Image"
    at: int

    @property
    def kind(self) -> str:
        return _LAYOUTS[self["kind"]][0]

    @property
    def end(self) -> int:
        return self.at + self["size"]

    def place(self, field: Field) -> slice:
        """Where a field is in the file."""
        name, index = (field, 0) if isinstance(field, str) else field
        wide = self.image.offset_size
        if name in ("size", "kind"):
            start, width = (self.at, wide) if name == "size" else (self.at + wide, 4)
        elif name in ("last", "offset"):
            before, width = (1, 4) if name == "last" else (2, wide)
            start = self.place("first").start + before * 4 * self["entries"]
        elif name in ("rank", "dims"):
            start = self.place("name").start + (256 if wide == 8 else 64) + 4 * (name == "dims")
            width = 4
        else:
            start = self.at + wide + 4
            for candidate in _LAYOUTS[self["kind"]][1].split():
                width = wide if candidate[-1] in "*+" else 4
                if candidate.rstrip("*+") == name:
                    break
                start += width
            else:
                raise KeyError(f"a {self.kind} has no {name}")
        return slice(start + index * width, start + (index + 1) * width)

    def __getitem__(self, field: Field) -> int:
        return int.from_bytes(self.image.data[self.place(field)], "big", signed=True)

    def __setitem__(self, field: Field, value: int) -> None:
        place = self.place(field)
        self.image.data[place] = value.to_bytes(place.stop - place.start, "big", signed=True)

    def follow(self, field: Field) -> "Record":
        return Record(self.image, self[field])

    def chain(self, head: Field) -> Iterator["Record"]:
        record = self.follow(head)
        while record.at:
            yield record
            record = record.follow("next")

    def links(self) -> Iterator[Field]:
        yield from (name[:-1] for name in _LAYOUTS[self["kind"]][1].split() if name[-1] == "*")
        if self.kind == "VXR":
            yield from (("offset", index) for index in range(self["used"]))


class Image:
    """A CDF of version 2.5 or later in memory. A `with` statement writes it back."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.data = bytearray(path.read_bytes())
        self.offset_size = 8 if self.data[:2] == b"\xcd\xf3" else 4
        self.cdr = Record(self, 8)

    def __enter__(self) -> "Image":
        return self

    def __exit__(self, *_: object) -> None:
        self.path.write_bytes(self.data)

    @property
    def gdr(self) -> Record:
        return self.cdr.follow("gdr")

    def records(self, *kinds: str) -> list[Record]:
        """In file order; of every kind unless some are named."""
        end = self.gdr["eof"] if self.cdr.kind == "CDR" else len(self.data)
        found = [self.cdr]
        while found[-1].end < end:
            found.append(Record(self, found[-1].end))
        return [record for record in found if not kinds or record.kind in kinds]

    def named(self, name: str) -> Record:
        """A variable's or an attribute's descriptor."""
        return next(
            record
            for record in self.records("rVDR", "zVDR", "ADR")
            if self.data.startswith(name.encode() + b"\0", record.place("name").start)
        )

    def grow(self, insertions: list[tuple[Record, int, int]]) -> None:
        """For each (record, position, count), inserts zeros into the record, and mends links."""
        records = self.records()
        for record in records:
            for link in list(record.links()):
                record[link] += sum(n for grown, _, n in insertions if grown.at < record[link])
        for record, _, count in insertions:
            record["size"] += count
        for _, position, count in sorted(insertions, key=lambda insertion: -insertion[1]):
            self.data[position:position] = bytes(count)
