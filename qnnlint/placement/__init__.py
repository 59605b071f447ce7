"""From a `Graph` and a `Target` to a `Placement`, in the runtime's own order."""
