- commands: [python -m benchmarks.filtering --time-budget 4m --rounds 3]
  tables:
  - header: [Program, Seconds, Pages/s, 'Kept, %', 'Memory, MB', Speed-up of textblend]
    rows:
    - [textblend filter, '3.0', '33,336', '3.4', '121', –]
    - [textblend filter --keep-top 10%, '3.1', '31,858', '10.0', '121', –]
    - [orjson and fastText loop, '8.1', '12,384', '3.8', '71', 2.7×]
    - [datatrove's fastText filter, '15.4', '6,499', '3.8', '109', 5.1×]
    caption: 'Each whole program, start-up included, with one thread pinned to one core; median of 3. It reads 100,000 test pages of `web_topic`, of 3,270 characters on average, from uncompressed JSON Lines, and writes those with a probability of 0.5 for the commonest topic. The models are those of `jobs`: textblend''s had 4m, and tuning gave fastText single words. To favour its speed, fastText gets each page as it is, without the tokenising that it was trained with.'
    hardware: AMD EPYC, 2 cores, Linux x86_64, Python 3.11.7
  - header: [Command, 'Memory at a tenth of the pages, MB', 'At all of them, MB']
    rows:
    - [textblend filter, '121', '121']
    - [textblend filter --keep-top 10%, '121', '121']
    caption: Peak resident memory.
    hardware: AMD EPYC, 2 cores, Linux x86_64, Python 3.11.7
  findings: |
    The model takes about two thirds of textblend's time, so the lead over the plain loop is about that of the
    [models alone](#speed) on `web_topic`, where textblend's is also 12 points more accurate. This processor runs the
    AVX2 kernel.
