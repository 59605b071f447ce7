"""One-op generators, by family. Every module here is imported, which registers its generators."""
