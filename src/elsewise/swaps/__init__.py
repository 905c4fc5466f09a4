"""Which regions of another image would flip this one."""
