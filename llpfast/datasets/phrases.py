"""What the simulated people talk about."""


def _listed(text: str) -> list[str]:
    return [phrase.strip() for phrase in text.split(",")]


CLASS_SUBJECTS = {
    "cat": _listed("""the kitten, purring, whiskers, catnip, #caturday, the tabby, meowing, the litter box,
        a hairball, the scratching post, yarn, tuna, the windowsill, a laser pointer, the siamese, mice"""),
    "dog": _listed("""the puppy, barking, the leash, fetch, #dogsofinstagram, the beagle, wagging, the kennel,
        a bone, obedience class, a frisbee, muddy paws, walkies, a squeaky toy, the labrador, squirrels"""),
    "parrot": _listed("""the budgie, squawking, feathers, the perch, #birdlife, the macaw, chirping, aviaries,
        a beak, sunflower seeds, millet, moulting, whistling, a cuttlebone, the cockatiel, crackers"""),
}
SHARED_SUBJECTS = _listed("""work, coffee, the weather, dinner, the weekend, traffic, the news, breakfast,
    music, the game, homework, the bus, laundry, groceries, a film, the gym, my phone, rain, the kids, pizza,
    a podcast, the garden, email, tea, a meeting, the neighbours, a novel, the train, bills, the holidays,
    sleep, football, baking, the beach, a concert, snow, the dentist, soup, a wedding, the library, cycling,
    taxes, a birthday, the market, painting, chess, a picnic, the museum, camping, noodles, #mondays,
    the printer, a puzzle, swimming, the sunset, pancakes, a haircut, the airport, knitting, the radio""")
OPENINGS = _listed("""Thinking about, So much for, Can't get over, Another day of, Busy with, Tired of,
    Laughing at, Here's to, Time for, Still talking about, Photos of, Never enough of, Woke up to,
    A story about, Grateful for, Distracted by""")
ENDINGS = _listed("today, again, tonight, as usual, this morning, all week, at last, right now, lately, too")

PLACE_STARTS = _listed("""Ash, Birch, Clay, Deep, Elm, Fair, Glen, High, Iron, Juniper, King, Lake, Mill,
    North, Oak, Pine, Red, Stone, Thorn, West""")
PLACE_ENDS = _listed("ford, bury, field, haven, mouth, ton, wick, dale, bridge, crest")
