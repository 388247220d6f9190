- commands: [python -m benchmarks.papers.toxic --time-budget 3m --pretraining 13m]
  tables:
  - header: [Model, Accuracy, Precision, Recall, F1, AUC]
    rows:
    - [LSTM, '91.4', '95.0', '87.4', '91.0', '0.975']
    - [BiLSTM, '88.0', '89.6', '85.9', '87.7', '0.949']
    - [AWD-LSTM, '90.9', '92.8', '88.5', '90.6', '0.970']
    - [ON-LSTM, '90.6', '92.2', '88.7', '90.4', '0.969']
    - ['ULMFiT, AWD-LSTM', '90.3', '92.4', '87.7', '90.0', '0.968']
    - ['ULMFiT, ON-LSTM', '88.2', '92.0', '83.6', '87.6', '0.954']
    - [Blended student, '93.4', '94.8', '91.9', '93.3', '0.985']
    - [Published LSTM, '88.0', '86.9', '89.3', '88.1', –]
    - [Published BiLSTM, '87.2', '85.0', '90.2', '87.5', –]
    - [Published AWD-LSTM, '89.1', '88.5', '89.7', '89.1', –]
    - [Published ON-LSTM, '89.3', '88.3', '90.5', '89.4', '0.909']
    - [Published ULMFiT, '85.2', –, –, –, '0.916']
    caption: On 3,314 `wiki_toxic` test comments, half of them toxic. In %, at a threshold of 0.5. **The published rows (Aggarwal et al. 2019) are on Civil Comments, so they cannot be compared with ours.**
    hardware: AMD EPYC with AVX-512, 1 core, Linux x86_64, Python 3.11.7
  - header: [Model, Accuracy, Precision, Recall, F1, AUC]
    rows:
    - [LSTM, '93.9', '64.4', '87.4', '74.2', '0.973']
    - [BiLSTM, '89.5', '48.7', '85.9', '62.2', '0.947']
    - [AWD-LSTM, '91.9', '56.4', '88.5', '68.9', '0.968']
    - [ON-LSTM, '91.2', '54.0', '88.7', '67.1', '0.967']
    - ['ULMFiT, AWD-LSTM', '91.5', '54.9', '87.7', '67.5', '0.965']
    - ['ULMFiT, ON-LSTM', '91.7', '56.1', '83.6', '67.1', '0.953']
    - [Blended student, '94.2', '64.8', '91.9', '76.0', '0.983']
    caption: On all 16,429, of which 10% are toxic.
    hardware: AMD EPYC with AVX-512, 1 core, Linux x86_64, Python 3.11.7
  caveats: |
    Measured with an [earlier version](#accuracy) of textblend. Only seed 0 was run. The student was
    wider than today's, with `widths` 1, 2, 3. The command trains the default, 1 and 3, which is quicker
    and, with the default teacher, within about 0.2 points of it on validation. `THP_MEM_ALLOC_ENABLE=1`
    was set.
  findings: |
    Every model trains on 27,136 comments, half of them toxic, which is why precision falls at the
    natural prevalence. The recurrent networks have the paper's layers of 400 and 256 units, and read
    128 tokens. Their word vectors are derived from all-MiniLM-L6-v2, except ULMFiT's, which come from
    its language model: the one above, or an `on-lstm` that read `wikitext2` 1.3 times in 12 minutes.
    **None finishes one pass over the comments**: they take 127 to 610 steps, and their order mostly
    shows whose steps are cheap. Apart from its widths, the student has the default settings.
