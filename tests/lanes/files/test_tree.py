from lanes.files import Base, Tree
from oplog import Change, Entry

ENTRY = Entry("file", "0" * 40)


def test_deleting_an_ignored_file_leaves_its_directory_a_directory():
    tree = Tree(Base(lambda: {"d/tracked": ENTRY})).apply([Change(path="d/ignored", before=ENTRY)])
    assert tree.is_directory("d")
    assert not tree.apply([Change(path="d/tracked", before=ENTRY)]).is_directory("d")
