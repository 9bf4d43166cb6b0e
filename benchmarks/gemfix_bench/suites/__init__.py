"""The suites. ``gemfix bench NAME`` calls ``run(session: Session) -> Report`` of the module NAME.

A suite cuts its work into units, hands them to `Session.run`, and builds its report from the
rows that come back.
"""
