# Example alerts for Prometheus. They assume that the scrape job is named "reprieve".
# Every replica reports the same ledger, so the ledger's gauges are taken with max.
groups:
  - name: reprieve
    rules:
      - alert: ReprieveDown
        expr: up{job="reprieve"} == 0 or reprieve_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down, cannot read its database, or refuses the scrape's token."

      - alert: ReprieveProblem
        expr: max by (job, part) (reprieve_problems) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Something is wrong with the {{ $labels.part }}. For the cause: reprieve status"

      - alert: ReprieveRootUnprotected
        expr: min by (job, root) (reprieve_root_protected) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "What a client deletes under {{ $labels.root }} cannot be brought back. For the fix: reprieve status"

      - alert: ReprieveManyDeletions
        expr: max by (job) (reprieve_deletions{state="DELETED"}) - max by (job) (min_over_time(reprieve_deletions{state="DELETED"}[10m])) >= 25
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} deletions in ten minutes. If that was a mistake: reprieve restore --since 1h --dry-run"

      - alert: ReprievePaused
        expr: max by (job) (reprieve_paused) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Nothing is being purged. For the reason: reprieve status"

      - alert: ReprievePurgeOverdue
        expr: max by (job) (reprieve_oldest_overdue_purge_seconds) > 3600 unless max by (job) (reprieve_paused) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Data has outlived its deadline by {{ $value | humanizeDuration }}. See: reprieve list --state purging"

      - alert: ReprieveDeadLetters
        expr: max by (job) (reprieve_dead_letters) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} purges or webhooks have given up. Mend the cause, then: reprieve retry --all"

      - alert: ReprieveFailingRequests
        expr: sum by (job) (rate(reprieve_http_requests_total{code=~"5.."}[5m])) / sum by (job) (rate(reprieve_http_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail. The log has each cause."

      - alert: ReprieveRefusedTokens
        expr: sum by (job) (rate(reprieve_http_requests_total{code="401"}[5m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Someone keeps calling with a bad token. The log has the address and the cause."
