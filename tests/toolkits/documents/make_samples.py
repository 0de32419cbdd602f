"""Saves one short report with real programs, as the files in samples/.

It needs LibreOffice, pdflatex, Chromium and pillow-heif. The tests read the saved files, and need
none of those.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pillow_heif
from PIL import Image

SAMPLES = Path(__file__).parent / "samples"
PROSE = (
    "The office confirmed a significant difference in efficiency between the two wards, "
    "notwithstanding the uncharacteristically incomprehensible documentation that the "
    "interdisciplinary representatives had recommended internationally."
)
PAGE = f"""<!doctype html><html><head><meta charset="utf-8">
<style>body {{ font-family: "DejaVu Serif" }}</style></head><body>
<h1>Trial report</h1><p>{PROSE}</p>
<table border="1"><tr><th>Ward</th><th>Patients</th><th>Rate</th></tr>
<tr><td>North</td><td>120</td><td>4.5</td></tr><tr><td>South</td><td>98</td><td>12.25</td></tr></table>
<p style="page-break-before: always">The café in Zürich stayed open.</p>
<p lang="zh" style="font-family: 'Noto Sans CJK SC'">北方医院的患者人数增加了一倍。</p>
<p dir="rtl" lang="ar" style="font-family: 'DejaVu Sans'">ارتفع عدد المرضى في المستشفى</p>
</body></html>"""
LATEX = rf"""\documentclass[twocolumn]{{article}}ENCODING\begin{{document}}
\section*{{Trial report}} {PROSE}

\begin{{tabular}}{{lrr}} Ward & Patients & Rate \\ North & 120 & 4.5 \\ South & 98 & 12.25
\end{{tabular}}\clearpage The caf\'e in Z\"urich stayed open.\end{{document}}"""


def main(work):
    def run(*command):
        subprocess.run(command, cwd=work, check=True, capture_output=True)

    def office(source, form, name):
        profile = f"-env:UserInstallation={(work / 'profile').as_uri()}"
        run("soffice", profile, "--headless", "--convert-to", form, "--outdir", "out", source)
        shutil.copy(work / "out" / f"{Path(source).stem}{Path(name).suffix}", SAMPLES / name)

    (work / "page.html").write_text(PAGE)
    office("page.html", "docx:MS Word 2007 XML", "libreoffice.docx")
    office(str(SAMPLES / "libreoffice.docx"), "pdf", "libreoffice.pdf")
    office(str(SAMPLES / "libreoffice.docx"), "html", "libreoffice.html")
    printing = f"--print-to-pdf={SAMPLES / 'chromium.pdf'}", "--no-pdf-header-footer"
    run("chromium", "--headless", "--no-sandbox", f"--user-data-dir={work}", *printing, "page.html")
    # Without cm-super, T1 gives bitmap fonts that do not say which letters they draw.
    for name, encoding in {"latex": "", "latex-bitmap": r"\usepackage[T1]{fontenc}"}.items():
        (work / f"{name}.tex").write_text(LATEX.replace("ENCODING", encoding))
        run("pdflatex", "-interaction=nonstopmode", name)
        shutil.copy(work / f"{name}.pdf", SAMPLES)
    pillow_heif.from_pillow(Image.new("RGB", (96, 64), "red")).save(SAMPLES / "red.heic")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
