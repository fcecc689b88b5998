"""Validates the structure of MAT files, since SciPy's compiled reader crashes on corrupt tags."""

import struct
import zlib
from collections.abc import Iterator

_HEADER_SIZE = 128
_MAX_VARIABLE_BYTES = 1 << 30
_MATRIX_TYPE, _COMPRESSED_TYPE = 14, 15
_VALUE_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_SPARSE_CLASS, _VALUE_CLASSES = 5, range(4, 16)  # char, sparse and the numeric classes
_COMPLEX_FLAG = 0x800


def _iterate_elements(data: memoryview, byte_order: str) -> Iterator[tuple[int, memoryview]]:
    """Yield the type and the payload of each data element."""
    offset = 0
    while offset < len(data):
        element_type, size = struct.unpack_from(f"{byte_order}II", data, offset)
        if element_type >> 16:  # the small format packs the size and up to 4 bytes into the tag
            yield element_type & 0xFFFF, data[offset + 4 : offset + 8]
            offset += 8
            continue
        offset += 8
        if offset + size > len(data):
            raise ValueError("a data element is truncated")
        yield element_type, data[offset : offset + size]
        offset += size if element_type == _COMPRESSED_TYPE else size + -size % 8


def _validate_matrix(data: memoryview, byte_order: str) -> None:
    elements = list(_iterate_elements(data, byte_order))
    if not elements:  # an empty field of a struct
        return
    flags, _ = struct.unpack(f"{byte_order}II", elements[0][1])
    matrix_class = flags & 0xFF
    if matrix_class in _VALUE_CLASSES:
        # Flags, dimensions, name, the two index arrays if sparse, and one or two value arrays.
        count = 4 + 2 * (matrix_class == _SPARSE_CLASS) + bool(flags & _COMPLEX_FLAG)
        if len(elements) != count or any(kind not in _VALUE_TYPES for kind, _ in elements):
            raise ValueError("an array has invalid data elements")
        if len(elements[1][1]) < 8:
            raise ValueError("an array has fewer than two dimensions")
    for element_type, payload in elements:
        if element_type == _MATRIX_TYPE:
            _validate_matrix(payload, byte_order)


def validate_mat_file(data: bytes) -> None:
    """Raise `ValueError`, `struct.error` or `zlib.error` if a level 5 MAT file is corrupt."""
    byte_order = "<" if data[_HEADER_SIZE - 2 : _HEADER_SIZE] == b"IM" else ">"
    for element_type, payload in _iterate_elements(memoryview(data)[_HEADER_SIZE:], byte_order):
        if element_type == _COMPRESSED_TYPE:
            decompressor = zlib.decompressobj()
            variable = decompressor.decompress(payload, _MAX_VARIABLE_BYTES)
            if not decompressor.eof:
                raise ValueError(f"a variable is truncated or over {_MAX_VARIABLE_BYTES:,} bytes")
            _validate_matrix(memoryview(variable)[8:], byte_order)
        else:
            _validate_matrix(payload, byte_order)
