# Example alert rules. They expect the scrape job to be called stare-agent.
groups:
  - name: stare-agent
    rules:
      - alert: StareAgentDown
        expr: up{job="stare-agent"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, so its sensors may be unwatched."

      - alert: StareIncidentOpen
        expr: stare_open_incidents > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} open of kind {{ $labels.kind }}."

      - alert: StareLinkDown
        expr: stare_link_up == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost its {{ $labels.link }} broker."

      - alert: StareLinkProblem
        expr: stare_link_problem == 1 and stare_link_up == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.link }} broker of {{ $labels.instance }} refuses something."

      - alert: StareAgentProblem
        expr: stare_problems > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a fault, which `stare-agent status` names."

      - alert: StareNotificationsFailing
        expr: stare_notify_problem == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot notify {{ $labels.address }}."

      # Set the range above the gap between the readings of your most talkative device.
      - alert: StareNoReadings
        expr: increase(stare_readings_total[1h]) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has had no reading for an hour."

      - alert: StareOutboxStalled
        expr: stare_outbox_messages > 0 and increase(stare_outbox_delivered_messages_total[30m]) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} messages waiting, and delivers none."

      - alert: StareOutboxDropping
        expr: increase(stare_outbox_dropped_messages_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The outbox of {{ $labels.instance }} is full, and gives up its oldest alerts."

      - alert: StareInboxDropping
        expr: increase(stare_inbox_dropped_messages_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} gets more messages than it can handle."

      - alert: StareManyRejected
        expr: >-
          sum without (reason) (rate(stare_rejected_messages_total[15m]))
          > 0.1 * rate(stare_messages_total[15m])
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} rejects over a tenth of its messages."
