from rotorwatch.alarms.life_cycle import SensorReport, acknowledge_alarm, apply_report


def report_condition(open_alarms, sensor, condition, severity="warning"):
    report = SensorReport("pump", sensor, condition, severity, f"{condition} at {sensor}", 0.0, 0.0)
    return [update.event.step for update in apply_report(open_alarms, report, id_seed=len(open_alarms))]


def test_unknown_is_classified_and_escalates_under_the_same_id():
    open_alarms = []
    assert report_condition(open_alarms, "de", "unknown") == ["opened"]
    alarm_id = open_alarms[0].id
    assert report_condition(open_alarms, "de", "outer_race", "critical") == ["renamed", "escalated"]
    assert report_condition(open_alarms, "de", "unknown") == []
    assert [(a.id, a.condition, a.severity) for a in open_alarms] == [(alarm_id, "outer_race", "critical")]


def test_several_sensors_with_one_fault_share_one_alarm():
    open_alarms = []
    report_condition(open_alarms, "de", "outer_race")
    assert report_condition(open_alarms, "nde", "outer_race") + report_condition(open_alarms, "axial", "unknown") == []
    assert [alarm.sensors for alarm in open_alarms] == [["de", "nde", "axial"]]


def test_bearing_fault_is_not_hidden_by_an_open_unbalance_or_sensor_fault():
    open_alarms = []
    for condition in ("unbalance", "sensor_fault", "inner_race"):
        assert report_condition(open_alarms, "de", condition) == ["opened"]
    assert len({alarm.id for alarm in open_alarms}) == 3


def test_spreading_bearing_fault_stays_one_alarm():
    open_alarms = []
    report_condition(open_alarms, "de", "inner_race")
    assert report_condition(open_alarms, "de", "rolling_element") == ["renamed"]


def test_escalation_clears_the_acknowledgement():
    open_alarms = []
    report_condition(open_alarms, "de", "gear")
    acknowledge_alarm(open_alarms[0], 1.0, "operator", "")
    report_condition(open_alarms, "de", "gear")
    assert open_alarms[0].acknowledged_by == "operator"
    report_condition(open_alarms, "de", "gear", "critical")
    assert open_alarms[0].acknowledged_by is None
