"""Runs a loop of small operators in one kernel, with barriers where the plan would have launches.

    loop (rows) for pass < count do map(|row| step(pass, row), rows)

If the rows never meet, each gets a workgroup and stays in its memory. Otherwise one workgroup takes
all the data. This is Futhark's intra-group parallelism, found after flattening.
"""
