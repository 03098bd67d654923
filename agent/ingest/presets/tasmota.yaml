base: tele
topic: "{base}/{device#}/SENSOR"
ignore:
  availability: ["{base}/#/LWT", "#/tele/LWT"]
  housekeeping: [
    "{base}/#/INFO{n}", "{base}/#/RESULT", "{base}/#/HASS_STATE",
    "{base}/#/UPTIME", "{base}/#/MARGINS", "#/tele/STATE", "#/tele/INFO{n}", "tasmota/discovery/#",
  ]
  command: ["#/cmnd/#", "stat/#", "#/stat/RESULT", "#/stat/STATUS{n}", "#/stat/POWER"]
rules:
  # As a Zigbee bridge, Tasmota relays other devices' values. In those, `Power` is on or off,
  # and `Voltage` is a battery's.
  - &zigbee
    when: {ZbReceived.Endpoint: "*"}  # with SetOption119
    values: ZbReceived
    device: "{Name|*|Device|device}"
    include: [
      "Temperature*", "LocalTemperature*", "Humidity*", "Pressure*", "Illuminance*", "CO2*",
      "PM2*", "FlowRate*", "*Moisture*", "*ActivePower*", "ApparentPower*", "RMSVoltage*",
      "RMSCurrent*",
    ]
    states: [Contact, Occupancy, Power]
    alarms:
      - {of: water leak, fields: [Water], numbers: state}
      - {of: smoke, fields: [Fire], numbers: state}
      - {of: carbon monoxide, fields: [CO], numbers: state}
      - {of: low battery, fields: [BatteryPercentage], numbers: percent}
    include_states: []
    exclude: ["*Min*Value", "*Max*Value", "*Tolerance", "*Scale*", "*Target"]
  - {<<: *zigbee, when: {ZbReceived: "*"}, values: ZbReceived.*}
  # SetOption100 and SetOption118 leave out ZbReceived, and SetOption119 the level below it.
  - &bare {<<: *zigbee, when: {Endpoint: "*", LinkQuality: "*"}, values: null}
  - {<<: *bare, values: "*"}
  - {<<: *bare, topic: "{base}/{device#}/ZbReceived"}
  - {<<: *bare, topic: "{base}/{device#}/ZbReceived", values: "*"}
  # As a LoRaWAN bridge, Tasmota also relays other devices' values.
  - &lorawan
    when: {LwReceived: "*"}
    values: LwReceived.*
    device: "{Name|*}"
    states: [DoorOpen]
    exclude: [Node, FPort, Payload, Events, LastEvent, Alarm, "DoorOpen?*"]
  - {<<: *lorawan, when: {LwDecoded: "*"}, values: LwDecoded.*}
  - exclude: ["Zb*"]
    unit_keys:
      TempUnit: ["*Temperature*", DewPoint, HeatIndex]
      PressureUnit: [Pressure, SeaPressure]
      SpeedUnit: [Speed]
  # STATE holds a relay's POWER, which is read if it has a limit. Otherwise STATE is no sign of
  # life, since Tasmota goes on sending it when its sensors have gone.
  - {topic: "{base}/{device#}/STATE", is_housekeeping: true, exclude: ["*"]}
# ENERGY is excluded below for its running totals. These fields of it are measurements.
keep: [
  "ENERGY.Power*", "ENERGY.*Power", "ENERGY.*PowerTotal", ENERGY.Factor, ENERGY.Frequency,
  "ENERGY.Voltage*", "ENERGY.Current*", ENERGY.PhaseAngle, ENERGY.Load, ENERGY.Temperature,
]
states: ["Switch?", "Switch??"]
exclude: [
  ENERGY, Total, Total_in, Total_out, Today, Yesterday, "Meter_number", "Shutter*", "MCP_*",
  "MCP230*",
  "PCF857*", IBEACON, PN532, RC522, RDM6300, HdmiReceived, ArtNet, "Thermostat*", PID, Btn,
  APDS9960.None, APDS9960.Left, APDS9960.Right, APDS9960.Up, APDS9960.Down, TIC.ADCO, TIC.ISOUSC,
  TIC.MOTDETAT, OPENTHERM.settings, OPENTHERM.SLAVE,
]
signs:
  - {topic: "#/tele/SENSOR", reads: "{device#}/tele/SENSOR"}
  - {topic: "#/tele/LWT", reads: "{device#}/tele/SENSOR"}
  - {topic: "tele/#/LWT"}
  - {topic: "tele/#/STATE"}
  - {topic: "tele/#/SENSOR"}
  - {topic: "{base}/+/SENSOR", when: {Time: "*"}}
