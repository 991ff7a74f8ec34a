troth: 1
kind: obligations
name: pump
title: A maintenance assistant watching a pump
notes:
  - Three facts matter at one moment, and each needs another kind of memory.
  - The streams are synthetic. The rates, ranges and the trend's tolerance are this study's own choices.

obligations:
  reversal:                 # which way the vibration went, in order
    duration: 400 ms
    fidelity: order
    update: vibration
    reset: rolling
    latency: 20 ms
  instruction:              # the operator's standing order
    duration: episode
    fidelity: mode
    update: {event: command, authorised: true}
    reset: job_close
    latency: 50 ms
  trend:                    # how fast the outlet warms, in degrees a second
    duration: 12 min
    fidelity: {slope: 0.0001}
    update: {event: temperature, valid: true}
    reset: sensor_replaced
    latency: 100 ms

events:
  vibration: {rate: 20 Hz, values: [up, down, flat]}
  command: {every: 30 s, values: [HOLD, RUN, STOP], fields: {authorised: [true, false]}}
  temperature: {every: 2 s, range: [40, 90], fields: {valid: [true, false]}}

seeds: [0, 1, 2]
