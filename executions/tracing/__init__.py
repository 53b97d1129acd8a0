"""OpenTelemetry traces.

Our spans are made from the history, by the scheduler, so no replay can repeat one and no crash can lose one. Their ids
are known in advance, so a step's own spans and a child execution can name a parent that is not yet exported.

OpenTelemetry is an extra, so it is imported only where tracing is known to be on.
"""
