# ann-benchmarks requires docker_tag, but these definitions run only with --local.
float:
  any:
    - name: vsearch-hnsw_ps
      module: adapters.ann_benchmarks
      constructor: Vsearch
      docker_tag: none
      base_args: ["@metric", hnsw_ps]
      run_groups:
        default:
          arg_groups: [{}]
          query_args: &targets [[0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999]]
        bits-16:
          arg_groups: [{bits: 16}]
          query_args: *targets
    - name: vsearch-vamana_ps
      module: adapters.ann_benchmarks
      constructor: Vsearch
      docker_tag: none
      base_args: ["@metric", vamana_ps]
      run_groups:
        default:
          arg_groups: [{}]
          query_args: *targets
        bits-16:
          arg_groups: [{bits: 16}]
          query_args: *targets
    - name: vsearch-etar_scan
      module: adapters.ann_benchmarks
      constructor: Vsearch
      docker_tag: none
      base_args: ["@metric", etar_scan]
      run_groups:
        default:
          arg_groups: [{}]
          query_args: *targets
