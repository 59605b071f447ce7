__version__ = "2.7.0"


def get_library_path():
    return ""
