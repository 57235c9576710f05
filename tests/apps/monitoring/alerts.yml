# For "promtool test rules": the rules of docs/monitoring.md fire for a server in trouble, and for no other.
rule_files: [rules.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'redis_keyspace_hits_total{instance="ill"}', values: 0+6000x20}
      - {series: 'redis_keyspace_misses_total{instance="ill"}', values: 0+6000x20}
      - {series: 'kermes_command_duration_seconds_bucket{instance="ill",le="0.001"}', values: 0+900x20}
      - {series: 'kermes_command_duration_seconds_bucket{instance="ill",le="0.016"}', values: 0+1000x20}
      - {series: 'kermes_command_duration_seconds_bucket{instance="ill",le="+Inf"}', values: 0+1000x20}
      - {series: 'redis_evicted_keys_total{instance="ill"}', values: 0+60000x20}
      - {series: 'redis_memory_used_bytes{instance="ill"}', values: 95+0x20}
      - {series: 'redis_memory_max_bytes{instance="ill"}', values: 100+0x20}
      - {series: 'redis_instance_info{instance="ill",maxmemory_policy="noeviction"}', values: 1+0x20}
      - {series: 'kermes_estimated_stampede_start_time_seconds{instance="ill"}', values: 2000+0x20}

      - {series: 'redis_keyspace_hits_total{instance="well"}', values: 0+60000x20}
      - {series: 'redis_keyspace_misses_total{instance="well"}', values: 0+6000x20}
      - {series: 'kermes_command_duration_seconds_bucket{instance="well",le="0.001"}', values: 0+999x20}
      - {series: 'kermes_command_duration_seconds_bucket{instance="well",le="0.016"}', values: 0+1000x20}
      - {series: 'kermes_command_duration_seconds_bucket{instance="well",le="+Inf"}', values: 0+1000x20}
      - {series: 'redis_evicted_keys_total{instance="well"}', values: 0+60x20}
      - {series: 'redis_memory_used_bytes{instance="well"}', values: 99+0x20}
      - {series: 'redis_memory_max_bytes{instance="well"}', values: 100+0x20}
      - {series: 'redis_instance_info{instance="well",maxmemory_policy="allkeys-lru"}', values: 1+0x20}
      - {series: 'kermes_estimated_stampede_start_time_seconds{instance="well"}', values: 80000+0x20}

      - {series: 'redis_keyspace_hits_total{instance="idle"}', values: 0+0x20}
      - {series: 'redis_keyspace_misses_total{instance="idle"}', values: 0+1x20}
      - {series: 'redis_memory_used_bytes{instance="idle"}', values: 5+0x20}
      - {series: 'redis_memory_max_bytes{instance="idle"}', values: 0+0x20}
      - {series: 'redis_instance_info{instance="idle",maxmemory_policy="noeviction"}', values: 1+0x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: KermesHitRatioLow, exp_alerts: [{exp_labels: {instance: ill}}]}
      - {eval_time: 20m, alertname: KermesP99High, exp_alerts: [{exp_labels: {instance: ill}}]}
      - {eval_time: 20m, alertname: KermesEvicting, exp_alerts: [{exp_labels: {instance: ill}}]}
      - {eval_time: 20m, alertname: KermesMemoryNearlyFull, exp_alerts: [{exp_labels: {instance: ill}}]}
      - {eval_time: 20m, alertname: KermesStampedeComing, exp_alerts: [{exp_labels: {instance: ill}}]}
