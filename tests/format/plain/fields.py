"""Unsigned fields in a string of bits."""


def lg(x):
    return (x - 1).bit_length()


class Fields:
    def __init__(self, bits):
        self.rest = bits

    def take(self, width):
        if width > len(self.rest):
            raise ValueError("the report ends inside a field")
        field, self.rest = self.rest[:width], self.rest[width:]
        return int("0" + field, 2)

    def several(self, count, width):
        return [self.take(width) for _ in range(count)]
