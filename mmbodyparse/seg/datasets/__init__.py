"""Body-part datasets and transforms."""
