"""The files by which 3D Slicer and ITK-SNAP name and colour the values of a mask."""

from lgeseg.schemas.labels import FINDINGS, TABLE, Label, MaskValues


def label_tables(values: MaskValues) -> dict[str, bytes]:
    """By file name: Slicer's colour tables (`.ctbl`) and ITK-SNAP's descriptions (`.label`)."""
    structures = {own[0]: label for label, own in values.labelled.items()}
    masks = {f"seg-{'-'.join(map(str, structures))}": structures}
    masks |= {finding.name.lower(): {1: finding} for finding in FINDINGS}
    files = {}
    for name, labels in masks.items():
        slicer, snap = (
            ["# Color table file", "0 Background 0 0 0 0"],
            ['0 0 0 0 0 0 0 "Clear Label"'],
        )
        for value, label in sorted(labels.items()):
            slicer.append(f"{value} {TABLE[label].title.replace(' ', '_')} {_rgb(label)} 255")
            snap.append(f'{value} {_rgb(label)} 1 1 1 "{TABLE[label].title}"')
        for suffix, lines in ((".ctbl", slicer), (".label", snap)):
            files[name + suffix] = "".join(f"{line}\n" for line in lines).encode()
    return files


def _rgb(label: Label) -> str:
    return " ".join(map(str, bytes.fromhex(TABLE[label].colour[1:])))
