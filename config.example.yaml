# A site file for stare-agent. As it stands, it reads a broker on this computer.
# Only `site` and `sources` are required. docs/configuration.md has every key.
#
# After a change:  stare-agent check --config FILE --connect

# This gateway's name in topics and messages. Give each gateway its own.
site: my-site

# What to read. Devices are discovered from the topics. `stare-agent inspect` listens for a
# while, and writes these lines for what it hears.
sources:
  - preset: zigbee2mqtt
  - preset: tasmota                  # also esphome, shelly, rtl_433, theengs, ruuvi, ttn,
                                     # chirpstack and sparkplug
  - topic: sensors/{device}          # a JSON object, such as {"temperature": -19.2}
  - topic: sensors/{device}/{field}  # one number a topic

# Who is told of an incident. Try it with:  stare-agent check --notify
#notify:
#  - url: ntfys://ntfy.example.com/my-site    # any Apprise URL: e-mail, Telegram, Teams, ...
#    buttons: true                            # on ntfy: acknowledge or mute with a tap

# For schedules and all text for people. Left out, this computer's.
#timezone: Europe/Berlin

# The broker that the sensors publish to.
local:
  host: 127.0.0.1
  port: 1883
#  username: stare
#  password_file: local-password     # a file beside this one, or a systemd credential

# Where alerts and incidents go. Left out, they go to the local broker, under stare/{site}/.
#upstream:
#  host: mqtt.example.com
#  tls: true
#  username: my-site
#  password_file: upstream-password
#  metered: false                    # true sends incidents and digests only

# Each device learns what is normal from its first readings, then keeps up with slow change.
#detect:
#  sensitivity: normal               # low, normal or high: how readily an incident opens
#  calibration:
#    readings: 400

# Settings for some devices, by name or glob. Limits work from the first reading.
#devices:
#  "freezer*":                       # only devices that have these fields
#    units: {temperature: °C}
#    limits:
#      temperature: {max: -12, for: 10m}   # critical, unless you add `severity: warning`
#    valid:                          # outside this, it is the probe that is broken
#      temperature: {min: -60, max: 60}

# The status page and Prometheus metrics. `listen: off` turns them off.
#http:
#  listen: 127.0.0.1:9471

# A problem sensor for each device in Home Assistant.
#home_assistant:
#  discovery: true
