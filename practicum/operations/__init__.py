"""Running a project unattended: schedules, flywheel rounds, the UIs and clean-up."""
