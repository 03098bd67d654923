"""The same three readings, in the shapes that other programs save."""

import pytest

TIMES = ["2024-03-14 09:00:00", "2024-03-14 12:30:00", "2024-03-14 15:00:00"]
TEMPERATURES = [-18.5, 4.25, 21.0]

# The file, its device, and the name of the field that holds TEMPERATURES.
ONE_FIELD = {
    "grafana for excel": (
        '\ufeffsep=,\r\n"Time","fridge"\r\n2024-03-14 09:00:00,-18.5 °C\r\n'
        "2024-03-14 12:30:00,4.25 °C\r\n2024-03-14 13:00:00,\r\n2024-03-14 15:00:00,21 °C",
        "log",
        "fridge",
    ),
    "grafana unformatted": (
        '"Time","fridge"\n1710406800000,-18.5\n1710419400000,4.25\n1710428400000,21\n',
        "log",
        "fridge",
    ),
    "grafana series as rows": (
        'Series;Time;Value\n"fridge";"2024-03-14T10:00:00+01:00";-18.5\n'
        '"fridge";"2024-03-14T13:30:00+01:00";4.25\n"fridge";"2024-03-14T16:00:00+01:00";21\n',
        "fridge",
        "Value",
    ),
    "home assistant": (
        "entity_id,state,last_changed\n"
        + "".join(f"climate.hall,heat,2024-03-14T0{hour}:00:00.000Z\n" for hour in range(8))
        + "sensor.fridge,-18.5,2024-03-14T09:00:00.000Z\n"
        "sensor.fridge,unavailable,2024-03-14T10:00:00.000Z\n"
        "sensor.fridge,4.25,2024-03-14T12:30:00.000Z\nsensor.fridge,21,2024-03-14T15:00:00.000Z\n",
        "sensor.fridge",
        "state",
    ),
    "influxdb 1": (
        "name,time,host,temp\nclimate,1710406800000000000,fridge,-18.5\n"
        "climate,1710419400000000000,fridge,4.25\nclimate,1710428400000000000,fridge,21\n",
        "fridge",
        "temp",
    ),
    "influxdb 1 grouped": (
        "name,tags,time,mean\nclimate,room=a,1710406800000000000,-18.5\n"
        "climate,room=a,1710419400000000000,4.25\nclimate,room=a,1710428400000000000,21\n",
        "room=a",
        "mean",
    ),
    "hobo": (
        '"Plot Title: 1234"\n"#","Date Time, GMT-05:00","Temp, °C (S/N: 1234)","Stopped"\n'
        "1,03/14/24 04:00:00 AM,-18.500,\n2,03/14/24 07:30:00 AM,4.250,\n"
        "3,03/14/24 10:00:00 AM,21.000,\n4,03/14/24 10:03:11 AM,,Logged\n",
        "log",
        "Temp, °C (S/N: 1234)",
    ),
    "campbell": (
        '"TOA5","Station","CR1000","1234","CR1000.Std.32","CPU:a.CR1","555","Table1"\n'
        '"TIMESTAMP","RECORD","AirT"\n"TS","RN","Deg C"\n"","","Smp"\n'
        '"2024-03-14 09:00:00",0,-18.5\n"2024-03-14 12:30:00",1,4.25\n"2024-03-14 15:00:00",2,21\n',
        "log",
        "AirT",
    ),
    "easylog": (
        "Fridge,Time,Celsius(°C),Serial Number\n1,2024-03-14 09:00:00,-18.5,010012345\n"
        "2,2024-03-14 12:30:00,4.25\n3,2024-03-14 15:00:00,21.0\n",
        "log",
        "Celsius(°C)",
    ),
    "logger with a report above": (
        "Model:,RC-5\nSerial Number:,EF123\nStart Time:,2024-03-14 09:00:00\n"
        "End Time:,2024-03-14 15:00:00\nMaximum:,21.0\nMinimum:,-18.5\nRecords:,3\n\n"
        "No.,Time,Temperature°C\n1,2024-03-14 09:00:00,-18.5\n2,2024-03-14 12:30:00,4.25\n"
        "3,2024-03-14 15:00:00,21.0\n",
        "log",
        "Temperature°C",
    ),
    "two columns under a report": (
        "Logger,RC-5\nStart,2024-03-14 09:00:00\nMaximum,21.0\nInterval,60\n\nTime,T\n"
        "2024-03-14 09:00:00,-18.5\n2024-03-14 12:30:00,4.25\n2024-03-14 15:00:00,21.0\n"
        "Average,2.25\n",
        "log",
        "T",
    ),
    "thingspeak": (
        "created_at,entry_id,field1\n2024-03-14 09:00:00 UTC,7,-18.5\n"
        "2024-03-14 12:30:00 UTC,8,4.25\n2024-03-14 15:00:00 UTC,9,21\n",
        "log",
        "field1",
    ),
    "a phone app": (
        "Timestamp for sample frequency every 1 min min, Temperature_Celsius\n"
        '"Mar 14, 2024 09:00", -18.5\n"Mar 14, 2024 12:30", 4.25\n"Mar 14, 2024 15:00", 21\n',
        "log",
        "Temperature_Celsius",
    ),
    "r write.table": (
        '"date" "t"\n"1" 2024-03-14 09:00:00 -18.5\n"2" 2024-03-14 12:30:00 4.25\n'
        '"3" 2024-03-14 15:00:00 21\n',
        "log",
        "t",
    ),
    "r write.csv2": (
        '"";"date";"t"\n"1";2024-03-14 09:00:00;-18,5\n"2";2024-03-14 10:00:00;NA\n'
        '"3";2024-03-14 12:30:00;4,25\n"4";2024-03-14 15:00:00;21\n',
        "log",
        "t",
    ),
    "pandas": (
        ",t\n2024-03-14 09:00:00+00:00,-18.5\n2024-03-14 12:30:00+00:00,4.25\n"
        "2024-03-14 15:00:00+00:00,21.0\n",
        "log",
        "t",
    ),
    "german excel": (
        "Kühlraum März;;\r\n;;\r\nDatum;Uhrzeit;Temperatur\r\n;;°C\r\n14.03.2024;09:00;-18,5\r\n"
        "14.03.2024;12:30;4,25\r\n14.03.2024;15:00;21\r\nMittelwert;;2,25\r\n".encode("cp1252"),
        "log",
        "Temperatur",
    ),
    "french excel": (
        "Date;Heure;Température\n14/03/2024;9h00;-18,5\n14/03/2024;12h30;4,25\n"
        "14/03/2024;15h00;21\n".encode("cp1252"),
        "log",
        "Température",
    ),
    "finnish excel": (
        "Aika;Lämpö\n14.3.2024 9.00;−18,5\n14.3.2024 12.30;4,25\n14.3.2024 15.00;21\n",
        "log",
        "Lämpö",
    ),
    "excel unicode text": (
        "日時\t温度\r\n2024/3/14 9:00\t-18.5\r\n2024/3/14 12:30\t4.25\r\n"
        "2024/3/14 15:00\t21\r\n".encode("utf-16"),
        "log",
        "温度",
    ),
    "excel day numbers": (
        "Date,Time,T\n45365,0.375,-18.5\n45365,0.520833333,4.25\n45365,0.625,21\n",
        "log",
        "T",
    ),
    "date in parts": (
        "No,year,month,day,hour,minute,T\n1,2024,3,14,9,0,-18.5\n2,2024,3,14,12,30,4.25\n"
        "3,2024,3,14,15,0,21\n",
        "log",
        "T",
    ),
    "compact date and time": (
        "Date,Time,T\n20240314,090000,-18.5\n20240314,123000,4.25\n20240314,150000,21\n",
        "log",
        "T",
    ),
    "no header": (
        "2024-03-14 09:00:00 -18.5\n2024-03-14 12:30:00   4.25\n2024-03-14 15:00:00  21\n",
        "log",
        "column 3",
    ),
    "no header, unix time": (
        "1710406800,-18.5\n1710419400,4.25\n1710428400,21\n",
        "log",
        "column 2",
    ),
    "a commented header": (
        "# logger 7\n# time,T\n1710406800,-18.5\n# restart\n1710419400,4.25\n1710428400,21\n",
        "log",
        "T",
    ),
}


@pytest.mark.parametrize("program", ONE_FIELD)
def test_an_export_needs_no_options(read, program):
    content, device, field = ONE_FIELD[program]
    assert read(content).rows == [
        (device, time, {field: value}) for time, value in zip(TIMES, TEMPERATURES, strict=True)
    ]


def influx_table(number, field, values, tag="host", name="fridge"):
    window = "2024-03-01T00:00:00Z,2024-04-01T00:00:00Z"
    return (
        "#group,false,false,true,true,false,false,true,true,true\r\n"
        "#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,dateTime:RFC3339,double,string,"
        "string,string\r\n#default,mean,,,,,,,,\r\n"
        f",result,table,_start,_stop,_time,_value,_field,_measurement,{tag}\r\n"
        + "".join(
            f",,{number},{window},{time.replace(' ', 'T')}Z,{value},{field},climate,{name}\r\n"
            for time, value in zip(TIMES, values, strict=True)
        )
        + "\r\n"
    )


def test_influxdb_tables_join_into_one_reading_a_time(read):
    found = read(influx_table(0, "t", TEMPERATURES) + influx_table(1, "rh", [40, 41, 42]))
    assert found.rows == [
        ("fridge", TIMES[0], {"t": -18.5, "rh": 40}),
        ("fridge", TIMES[1], {"t": 4.25, "rh": 41}),
        ("fridge", TIMES[2], {"t": 21, "rh": 42}),
    ]


def test_an_influxdb_tag_of_any_name_tells_devices_apart(read):
    found = read(
        influx_table(0, "t", [1, 2, 3], "shelf", "top")
        + influx_table(1, "t", [4, 5, 6], "shelf", "bottom")
    )
    assert {device: values for device, _, values in found.rows} == {
        "top": {"t": 3},
        "bottom": {"t": 6},
    }


def test_a_pivoted_influxdb_table_has_no_table_number_among_its_fields(read):
    found = read(
        ",result,table,_time,_measurement,t,rh\n,_result,0,2024-03-14T09:00:00Z,climate,1.5,40\n"
        ",_result,0,2024-03-14T09:01:00Z,climate,1.6,41\n"
    )
    assert found.values == [{"t": 1.5, "rh": 40}, {"t": 1.6, "rh": 41}]


def test_grafana_changes_the_prefix_of_a_unit_from_row_to_row(read):
    found = read('"Time","a","b"\n2024-03-14 09:00,950 W,5 kWh\n2024-03-14 09:01,1.25 kW,6 kWh\n')
    assert found.values == [{"a": 950, "b": 5}, {"a": 1250, "b": 6}]


def test_a_column_that_tells_devices_apart_is_found_however_the_rows_are_sorted(read):
    rows = [
        f"{1710406800 + 60 * minute},{unit},{minute % 7}.5\n"
        for unit in ("north", "south")
        for minute in range(1200)
    ]
    found = read("time,chamber,t\n" + "".join(rows))
    assert [device for device, _, _ in found.rows] == ["north", "south"] * 1200


def test_a_device_column_needs_no_telling_apart_at_the_start(read):
    rows = [f"{1710406800 + minute},{unit},1.5\n" for unit in (7, 8) for minute in range(1200)]
    found = read("time,node_id,t\n" + "".join(rows))
    assert {device for device, _, _ in found.rows} == {"7", "8"}
