- commands: [python -m benchmarks.speed]
  tables:
  - header: [Set, Contender, 'Batched, µs', Speed-up, 'One per call, µs', Speed-up, 'p99, µs']
    rows:
    - [trec6, textblend baseline, '0.88', 3.0×, '1.19', 2.2×, '2.2']
    - [trec6, textblend avx2, '0.57', 4.7×, '0.83', 3.2×, '1.9']
    - [trec6, textblend avx512, '0.56', 4.8×, '0.83', 3.2×, '1.9']
    - [trec6, fastText, '2.65', 1.0×, '2.65', 1.0×, '5.9']
    - [trec6, 'fastText, no bigrams', '2.47', 1.1×, '2.47', 1.1×, '4.5']
    - [trec6, model2vec, '5.46', 0.5×, '22.09', 0.1×, '33.5']
    - [ag_news, textblend baseline, '3.03', 2.6×, '3.48', 2.3×, '9.2']
    - [ag_news, textblend avx2, '2.18', 3.7×, '3.08', 2.6×, '9.3']
    - [ag_news, textblend avx512, '2.11', 3.8×, '2.94', 2.7×, '7.7']
    - [ag_news, fastText, '7.99', 1.0×, '7.99', 1.0×, '32.4']
    - [ag_news, 'fastText, no bigrams', '6.02', 1.3×, '6.02', 1.3×, '28.3']
    - [ag_news, model2vec, '11.48', 0.7×, '27.15', 0.3×, '81.7']
    - [ag_news in Cyrillic, textblend baseline, '6.49', 1.6×, '7.43', 1.4×, '23.6']
    - [ag_news in Cyrillic, textblend avx2, '5.78', 1.8×, '6.29', 1.7×, '16.2']
    - [ag_news in Cyrillic, textblend avx512, '5.81', 1.8×, '6.35', 1.7×, '17.3']
    - [ag_news in Cyrillic, fastText, '10.51', 1.0×, '10.51', 1.0×, '24.9']
    - [ag_news in Cyrillic, model2vec, '20.17', 0.5×, '39.23', 0.3×, '69.1']
    - [imdb, textblend baseline, '12.38', 2.5×, '13.79', 2.4×, '52.1']
    - [imdb, textblend avx2, '8.79', 3.6×, '9.82', 3.4×, '54.3']
    - [imdb, textblend avx512, '7.85', 4.0×, '9.76', 3.4×, '36.1']
    - [imdb, fastText, '32.98', 1.0×, '32.98', 1.0×, '131.2']
    - [imdb, 'fastText, no bigrams', '22.65', 1.4×, '22.65', 1.5×, '82.4']
    - [imdb, model2vec, '31.45', 1.0×, '52.22', 0.6×, '113.8']
    caption: 'Microseconds per text, in batches of 1,000 or one per call. Speed-up is over the faster of fastText, with bigrams, and model2vec. p99 is of 15,000 single calls, and includes reading the clock. The students have default settings, with budgets of 3m on `trec6` and 5m on the others; a longer one does not change their shape. The Cyrillic text is synthetic: it is `ag_news` with each Latin letter swapped for a Cyrillic one. The vocabularies of textblend and model2vec are swapped likewise, and fastText is trained on it.'
    hardware: Intel Xeon at 2.0 GHz with AMX, 2 cores, Linux x86_64, Python 3.11.7
  - header: [Set, Texts, One thread, Two threads, Speed-up]
    rows:
    - [trec6, '556,204', '1,550,405', '2,808,280', 1.81×]
    - [ag_news, '84,451', '357,053', '833,354', 2.33×]
    - [imdb, '15,469', '103,279', '185,221', 1.79×]
    caption: Texts a second in one call of `predict_proba`, median of 7 rounds.
    hardware: Intel Xeon at 2.0 GHz with AMX, 2 cores, Linux x86_64, Python 3.11.7
  - header: [Set, Rows, 'File, MB', Library, Command, Share, 'Start-up, s']
    rows:
    - [trec6, '1,500,000', '91', '1,686,125', '691,016', 41%, '0.67']
    - [ag_news, '954,433', '250', '406,150', '194,468', 48%, '0.67']
    - [imdb, '189,312', '250', '139,064', '77,665', 56%, '0.50']
    caption: 'Texts a second on one core, median of 3 rounds: `predict_proba` on a list, and `textblend predict` from a JSON Lines file with an id and a text in each row to another. The command''s rate leaves out its start-up.'
    hardware: Intel Xeon at 2.0 GHz with AMX, 2 cores, Linux x86_64, Python 3.11.7
  - header: [Set, Tokens a text, 'Tables, MB', Bytes a token, 'Predicting, ns', GB/s, 'Reading alone, ns', GB/s, Share of the limit]
    rows:
    - [trec6, '8', '9.2', '448', '52.9', '8', '7.4', '61', 14%]
    - [ag_news, '48', '11.9', '448', '43.2', '10', '22.3', '20', 52%]
    - [imdb, '296', '9.8', '448', '26.6', '17', '17.1', '26', 64%]
    caption: 'Times are per token, batched. Bytes are whole 64-byte cache lines: the token''s rows, and one for each n-gram. *Reading alone* is a C loop that is handed those lines'' addresses in the same order, and does no tokenising and no arithmetic. On random lines it reads 67 GB/s within 512 KiB, 18 within 4 MiB, 8 within 16 MiB and 5 within 512 MiB.'
    hardware: Intel Xeon at 2.0 GHz with AMX, 2 cores, Linux x86_64, Python 3.11.7
  caveats: |
    Measured with an [earlier version](#accuracy) of textblend. `THP_MEM_ALLOC_ENABLE=1` was set.
  findings: |
    The machine shares its last-level cache with others, so times can double between runs, and ratios
    vary less. The next table gives their ranges over three runs with `avx512`, the kernel that `load`
    picks there. The tables above are from the third. A gain of more than 2× from two threads is
    probably this noise.

    | Set | Speed-up, batched | Speed-up, one per call | Two threads ÷ one | The command's share |
    | --- | --- | --- | --- | --- |
    | trec6 | 4.8–5.4× | 3.2–3.5× | 1.31–1.81× | 35–41% |
    | ag_news | 3.7–3.8× | 2.6–2.7× | 1.86–2.33× | 45–55% |
    | ag_news in Cyrillic | 1.8–2.3× | 1.7–2.0× | – | – |
    | imdb | 3.9–4.1× | 3.3–3.4× | 1.59–1.89× | 56–58% |

    The command pays for reading and writing each row, so it falls furthest behind the library on short
    texts. Standard input and `--keep-columns` are slower still, as they go line by line.

    Memory bandwidth leaves little room on long texts: with tables of this shape they can get at most
    about twice as fast. Short texts pay mostly for what is done once per text: the call, the output
    layer and the softmax.
