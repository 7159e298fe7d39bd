#!/usr/bin/env bash
# Writes one table with R and with LibreOffice, as the files beside this script.
set -euo pipefail
cd "$(dirname "$0")"
LC_ALL=C.UTF-8 Rscript - <<'R'
d <- data.frame(
  site = rep(c("Süd", "North shore"), each = 5), conc = c(0, 0.5, 1.125, 4, 1250),
  dead = c(0, 2, 7, 15, 20, 1, 1, NA, 9, 20), total = 20, remark = c("5 µg, \"cloudy\"", rep("", 9))
)
d$site[9] <- NA
write.csv(d, "r.csv")
write.csv2(d, "r-semicolons.csv")
write.table(d, "r-spaces.txt")
write.table(d, "r-tabs.txt", sep = "\t")
write.csv(d, "source.csv", na = "", row.names = FALSE)
R
convert() { soffice --headless --convert-to "$2" --outdir converted "$1" >/dev/null && mv converted/* "$3"; }
soffice --headless --infilter=CSV:44,34,76 --convert-to ods source.csv >/dev/null && mv source.ods office.ods
convert office.ods xlsx office.xlsx
convert office.ods xls office.xls
convert office.ods 'csv:Text - txt - csv (StarCalc):59,34,1' office-cp1252.csv
convert office.ods 'txt:Text - txt - csv (StarCalc):9,34,65535' office-utf16.txt
python - <<'PYTHON'
import openpyxl

for name, stray in {"merged": "H2", "stray": "IV65536"}.items():
    book = openpyxl.Workbook()
    for row in [["g", "x", "y"], ["a", 1, "=1+1"], [None, 2, 0.25], [], ["b", 3, 4], [None, 4, 5]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.active.merge_cells("A5:A6")
    book.active[stray] = "stray"
    book.save(f"{name}.xlsx")

book = openpyxl.Workbook()
book.active.append(["dose", "y"])
for row in [[0.01, 0.1], [0.02, 0.2], [0.04, 0.5], [0.08, 0.8], [0.16, 1]]:
    book.active.append(row)
for dose, response in book.active["A2:B6"]:
    dose.number_format, response.number_format = "0.0%", "0%"
book.save("percent.xlsx")
PYTHON
for name in merged stray percent; do
  for format in ods xls; do convert "$name.xlsx" "$format" "$name.$format"; done
done
rm -r converted source.csv merged.xlsx stray.xlsx
