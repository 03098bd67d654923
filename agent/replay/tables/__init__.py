"""Reads a table of measurements, as a logger or another program exported it, into readings.

`table.TableFile` is the entry. It takes these steps, and reads the file several times rather than
hold it in memory:

1. `agent.replay.recording` guesses the encoding, and decodes the bytes into lines.
2. `cells` finds the separator, and splits the lines into rows of cells.
3. `layout` finds each header, and the rows of data below it. A file may hold several tables.
4. `roles` decides, by a table's header and first rows, which columns hold the time, the device's
   name and the field's name. The remaining columns may be measurements.
5. `times` and `measurements` survey every row, since a single cell far down may be the only one
   that shows the order of day and month, the decimal mark or a unit.
6. They then turn each row's cells into a time in UTC and into values.
7. `table` sorts the rows by time in a temporary database, and makes readings of them.

Three modules interpret one piece of text at a time: `numbers` a number with its unit,
`time_formats` a date, a time or a zone, and `column_names` a column's name.

Where a file could be read in two ways, the error names the line and the option that settles it.
Whatever is assumed or skipped goes into the `Account`, which the user is shown.

Terms:

- A *wide* table has a column for each field.
- A *long* table has one value a row, and a column that names the value's field.
- A *series* is the rows of one device or, in a long table, of one field of one device.
- A *state* is a true or false value, such as ON or closed.
"""
