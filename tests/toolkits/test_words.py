import pytest

from cascade_nb.toolkits.mcp.target import McpTarget


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        (r"C:\Users\me\server.exe", [r"C:\Users\me\server.exe"]),
        (r'"C:\Program Files\s.exe" --root "D:\my data\" -v',
         [r"C:\Program Files\s.exe", "--root", "D:\\my data\\", "-v"]),
        (r"\\host\share\s.exe C:\ #1", [r"\\host\share\s.exe", "C:\\", "#1"]),
        (r"venv\Scripts\s.exe --root=.\data", [r"venv\Scripts\s.exe", r"--root=.\data"]),
        (r'C:\bin\s.exe "{\"a\": 1}"', [r"C:\bin\s.exe", '{"a": 1}']),
        (r"/opt/my\ tools/server '\d+' 'a b'", ["/opt/my tools/server", r"\d+", "a b"]),
        (r'server "{\"a\": \"x\n\"}"', ["server", r'{"a": "x\n"}']),
    ],
)  # fmt: skip
def test_a_command_is_split_as_it_was_meant(typed, words):
    assert McpTarget(typed).words == words
