- commands: [python -m benchmarks.papers.logic --preset small]
  tables:
  - header: [Operators, '1', '2', '3', '4', '5', '6', '7', '8', '9', '10', '11', 12+, Epochs, Minutes]
    rows:
    - [lstm, '100.0', '99.9', '99.3', '97.0', '93.6', '89.9', '84.4', '80.2', '76.0', '71.7', '69.1', '63.2', '20.0', '26']
    - [Published, –, –, –, –, –, –, '88', '84', '80', '78', '71', '69', '50', –]
    - [on-lstm, '100.0', '99.9', '99.5', '98.7', '96.8', '94.4', '91.1', '87.7', '84.2', '81.1', '76.3', '71.6', '20.0', '35']
    - [Published, –, –, –, –, –, –, '91', '87', '85', '81', '78', '75', '50', –]
    caption: 'Test accuracy in %, from 1 seed, with 200 units. Trained on at most 6 operators until validation stalls, for at most 20 epochs or 150m. Published: 400 units; those figures are not checked against the paper.'
    hardware: AMD EPYC, 1 core, Linux x86_64, Python 3.11.7
  findings: |
    **The ON-LSTM leads the LSTM on formulas longer than any that it was trained on**, by 7 to 9 points, where the
    published lead (Shen et al. 2019) is 3 to 7. It is within a point of its published figures up to 10 operators, while
    our LSTM is 2 to 6 points short of its own. Both used all their epochs, and the ON-LSTM already leads by 4.5 at 6
    operators, so part of its lead may be that it learns faster.
