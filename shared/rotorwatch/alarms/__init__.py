"""From verdicts to alarms: voting, the alarm life cycle, commands and sensor timeouts."""
