-- An interval need not be centred on its weight, so its ends take the place of a standard error.

ALTER TABLE profiles ALTER errors TYPE DOUBLE[][] USING CASE
    WHEN method = 'paper' THEN []
    ELSE [[pair[1] - 1.645 * pair[2], pair[1] + 1.645 * pair[2]] FOR pair IN list_zip(weights, errors)]
END;
ALTER TABLE profiles RENAME errors TO intervals;
