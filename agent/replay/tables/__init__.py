"""Reads a table of measurements, as a logger or another program exported it, into readings.

`table_file.TableFile` is the entry. It takes these steps, each a pass over rows that wait on disk:

1. `cells` splits the lines into cells, and `layout` finds the headers and each one's `Table`.
2. `roles` and `time_columns` decide which columns hold the time, the device and the field.
3. `times` and `measurements` survey every row, since a single cell far down may be the only one
   that shows the order of day and month, the decimal mark or a unit. They then parse each row.
4. `table_file` sorts the rows by time, and makes readings of them.

`numbers`, `time_formats`, `date_names`, `zones` and `column_names` interpret one piece of text.

Where a file could be read in two ways, the error names the line and the option that settles it.
Whatever is assumed or skipped goes into the `Account`, which the user is shown.

Terms:

- A *wide* table has a column for each field.
- A *long* table has one value a row, and a column that names the value's field.
- A *series* is the rows of one device or, in a long table, of one field of one device.
- A *state* is a true or false value, such as ON or closed.
"""
