from prices import discounted


def test_a_discount_is_a_share_of_the_price():
    assert discounted(200, 10) == 180
