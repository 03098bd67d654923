base: tele
topic: "{base}/{device#}/SENSOR"
ignore:
  availability: ["{base}/#/LWT"]
  housekeeping: ["{base}/#/STATE", "{base}/#/INFO1", "{base}/#/INFO2", "{base}/#/INFO3"]
  command: ["cmnd/#", "stat/#"]
rules:
  # A Zigbee bridge speaks for other devices. Their `Power` is on or off, `Voltage` a battery's.
  - &zigbee
    when: {ZbReceived: "*"}
    values: ZbReceived.*
    device: "{Name|Device|device}"
    include: [
      "Temperature*", "LocalTemperature*", "Humidity*", "Pressure*", "Illuminance*", "CO2*",
      "PM2*", "FlowRate*", "*Moisture*", "*ActivePower*", "ApparentPower*", "RMSVoltage*",
      "RMSCurrent*",
    ]
    exclude: ["*Min*Value", "*Max*Value", "*Tolerance", "*Scale*", "*Target"]
  - {<<: *zigbee, when: {Endpoint: "*", LinkQuality: "*"}, values: "*"}  # with SetOption100
  # So does a LoRaWAN bridge.
  - when: {LwReceived: "*"}
    values: LwReceived.*
    device: "{Name|Device|device}"
    exclude: [Node, FPort, Payload, Events, LastEvent]
  - exclude: ["Zb*"]
# Here ENERGY is the meter, not a total.
keep: [
  "ENERGY.Power*", "ENERGY.*Power", "ENERGY.*PowerTotal", ENERGY.Factor, ENERGY.Frequency,
  "ENERGY.Voltage*", "ENERGY.Current*", ENERGY.PhaseAngle, ENERGY.Load,
]
exclude: [
  Total, Total_in, Total_out, Today, Yesterday, "Meter_number", "Switch*", "Shutter*", "MCP230*",
  "PCF857*", IBEACON, PN532, RC522, RDM6300, HdmiReceived, ArtNet, "Thermostat*", PID,
]
