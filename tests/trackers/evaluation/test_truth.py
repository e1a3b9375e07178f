import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from keepsight.errors import BadInputError
from keepsight_trackers.evaluation.truth import read_truth

EXPECTED = [[9.5, 19, 30, 40], [np.nan] * 4, [-3, 20, 31, 41.25]]
FORMS = {
    "commas": "10.5,20,30,40\nNaN,NaN,NaN,NaN\n-2,21,31,41.25\n",
    "mixed separators": "10.5\t20\t30\t40\n0 0 0 0\n  -2,  21,\t31, 41.25",
    "Windows": "\ufeff10.5,20,30,40\r\nnan,nan,nan,nan\r\n\r\n-2,21,31,41.25\r\n\r\n",
    "decimal commas": "10,5;20;30;40\n;;;\n-2;21;31;41,25\n;;;\n",
    "decimal commas and tabs": "10,5\t20\t30\t40\nNaN\tNaN\tNaN\tNaN\n-2\t21\t31\t41,25\n",
    "three decimals": "10,500;20,000;30,000;40,000\n0,000;0,000;0,000;0,000\n-2,000;21,000;31,000;41,250\n",
    "quotes and a last comma": '"10.5","20","30","40",\n"N/A","N/A","N/A","N/A",\n"-2","21","31","41.25",\n',
    "title": "Flight 7, 2 May\n\nX,Y,W,H\n10.5,20,30,40\n# behind a tree\n-1,-1,-1,-1\n-2,21,31,41.25\n",
    "named columns": "frame,Width (px),height,left,top\n1,30,40,10.5,20\n2,,,,\n3,31,41.25,-2,21\n",
    "numpy's header": "# x y w h\n10.5 20 30 40\nnan nan nan nan\n-2 21 31 41.25\n",
    "Excel's text": "x (px)\ty (px)\tw\th\r\n10.5\t20\t30\t40\r\n\t\t\t\r\n-2\t21\t31\t41.25\r\n".encode("utf-16"),
    "corners": "# x1,y1,x2,y2\n10.5,20,40.5,60\n0,0,0,0\n-2,21,29,62.25\n",
    "polygons": "10.5,20,40.5,20,40.5,60,10.5,60\n0,0,0,0,0,0,0,0\n-2,21,-2,62.25,29,62.25,29,21\n",
}


def read(folder, text):
    (folder / "groundtruth.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_truth(folder / "groundtruth.txt")


@pytest.mark.parametrize("form", FORMS)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, form):
    assert_allclose(read(tmp_path, FORMS[form]), EXPECTED)


@given(
    boxes=st.lists(st.tuples(*[st.floats(-1e4, 1e4)] * 2, *[st.floats(1, 1e4)] * 2), min_size=1),
    separator=st.sampled_from([",", ", ", ";", "\t", " "]),
)
def test_any_boxes_survive_the_trip(tmp_path_factory, boxes, separator):
    text = "\n".join(separator.join(map(repr, box)) for box in boxes)
    assert_allclose(read(tmp_path_factory.mktemp("truth"), text), np.subtract(boxes, (1, 1, 0, 0)))


def test_a_turned_polygon_keeps_its_centre_and_area(tmp_path):
    [(x, y, width, height)] = read(tmp_path, "51,41,71,51,51,61,31,51")
    assert (x + width / 2, y + height / 2, width * height, width / height) == pytest.approx((50, 50, 400, 2))


@pytest.mark.parametrize(("name", "labels"), [("absence.label", "0\n1\n0\n"), ("cover.label", "8\n0\n1\n")])
def test_got10k_labels_mark_absence(tmp_path, name, labels):
    (tmp_path / name).write_text(labels)
    assert_allclose(read(tmp_path, "10.5,20,30,40\n5,5,5,5\n-2,21,31,41.25"), EXPECTED)
    with pytest.raises(BadInputError, match="3 labels for 1 boxes"):
        read(tmp_path, "1,2,3,4")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no line of"),
        ("1,2,3,4\n\n1,2,3\n", "line 3: .*got 3 values"),
        ("1,1,2,3,4\n", "got 5 values"),
        ("#REF!,2,3,4\n1,2,3,4\n", "line 1: '#REF!' is not a number"),
        ("1,2,3,4\n1,,3,4\n", "line 2: .*all finite"),
        ("frame,x,y,w,h\n2,1,2,3,4\n1,1,2,3,4\n", "frame 1 comes after frame 2"),
        ('10,20,30,40\n"1,204",20,30,40\n', "line 2: '1,204' could be 1204"),
        ("10,5;20;30;40\n1.204;20;30;40\n", "line 2: '1.204' could be 1204"),
        ("998;20;30;40\n1.204;20;30;40\n", "line 2: '1.204' could be 1204"),
        ("cx,cy,w,h\n1,2,3,4\n", "got cx, cy"),
        ("frame,target,x,y,width,height,state,confidence\n0,1,1,2,3,4,tracking,1\n", "results"),
        ("1,2,3,4".encode("utf-16-le"), "UTF-8"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(BadInputError, match=cause):
        read(tmp_path, text)
