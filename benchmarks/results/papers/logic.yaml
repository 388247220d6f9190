- commands: [python -m benchmarks.papers.logic]
  tables:
  - header: [Operators, '1', '2', '3', '4', '5', '6', '7', '8', '9', '10', '11', 12+, Minutes]
    rows:
    - [lstm, '100.0', '99.0', '97.3', '93.7', '89.9', '85.5', '81.6', '77.9', '76.1', '71.2', '68.4', '64.1', '4']
    - [Published, –, –, –, –, –, –, '88', '84', '80', '78', '71', '69', –]
    - [on-lstm, '100.0', '98.7', '97.4', '93.6', '89.7', '85.5', '80.5', '75.9', '72.9', '68.6', '67.7', '62.0', '7']
    - [Published, –, –, –, –, –, –, '91', '87', '85', '81', '78', '75', –]
    caption: Test accuracy in %, after 6 epochs on pairs of at most six operators, with 128 units.
    hardware: AMD EPYC with AVX-512, 1 core, Linux x86_64, Python 3.11.7
  caveats: |
    Measured with an [earlier version](#accuracy) of textblend. Only seed 0 was run.
    `THP_MEM_ALLOC_ENABLE=1` was set.
  findings: |
    **At this size the ON-LSTM does not show its published lead on longer formulas**: it is one to three
    points behind the LSTM. The published networks (Shen et al. 2019) have 400 units and 50 epochs,
    which `--preset published` runs. Their figures are not checked against the paper.
