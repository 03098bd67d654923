timezone: UTC
alerts: {max_per_minute: 0, digest_every: 1d}
devices:
  freezer: {limits: {temperature: {max: -12}}}
  fridge: {limits: {temperature: {max: 8, for: 10m}}}
  store: {limits: {temperature: {max: 8, average: 30m}}}
  door: {limits: {open: {must_be: false}}}
  never-heard: {limits: {level: {min: 1}}}
