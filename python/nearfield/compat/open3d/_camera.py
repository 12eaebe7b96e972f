"""Open3D's solid boxes are in a camera's frame: y points down, and angles turn clockwise."""

from nearfield._runtime.call import Array


def upright(rows: Array, sizes: tuple[int, int, int] | None = None) -> list[Array]:
    """The columns of points, or of boxes with their sizes in these columns, in nearfield's frame.

    Nothing is rounded.
    """
    position = [rows[..., 0], rows[..., 2], -rows[..., 1]]
    return position if sizes is None else [*position, *(rows[..., i] for i in sizes), -rows[..., 6]]
